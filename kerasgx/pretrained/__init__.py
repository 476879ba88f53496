"""Published encoders of the BERT family, from the model hub or a folder."""

from kerasgx.pretrained.loading import Encoder, load_encoder

__all__ = ["Encoder", "load_encoder"]
