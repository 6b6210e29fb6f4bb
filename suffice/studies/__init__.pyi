from .outcome import Outcome as Outcome
from .reporting import report as report
from .running import plan as plan
from .running import study as study
