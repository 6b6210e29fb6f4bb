from .outcome import Outcome as Outcome
from .outcome import report as report
from .running import study as study
