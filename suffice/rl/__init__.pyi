from .agent import Agent as Agent
from .controlling import Control as Control
from .controlling import control as control
from .controlling import mean_return as mean_return
from .sac import SAC as SAC
from .stored import load_policy as load_policy
