from .labels import audit as audit
from .similar import with_similar as with_similar
