from .errors import InputError as InputError
from .optics.instrument import Instrument as Instrument
from .optics.instrument import load_instrument as load_instrument
from .restoration import Restoration as Restoration
from .restoration import restore as restore
from .simulation import Simulation as Simulation
from .simulation import simulate as simulate
