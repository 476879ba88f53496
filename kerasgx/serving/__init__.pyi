from .client import Client as Client
from .exporting import export as export
from .transports import ServingError as ServingError
