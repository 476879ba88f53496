from .client import Client as Client
from .errors import BusyError as BusyError
from .errors import ServingError as ServingError
from .exporting import export as export
