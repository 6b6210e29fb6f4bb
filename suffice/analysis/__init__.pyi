from .probing import Probes as Probes
from .probing import probe as probe
from .statistics import interval as interval
from .verdicts import Verdict as Verdict
