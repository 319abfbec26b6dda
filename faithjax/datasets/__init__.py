"""Corpora through tensorflow-datasets, with no TensorFlow and no cloud storage."""

import os

os.environ.setdefault("NO_GCE_CHECK", "true")  # Else its import asks for cloud credentials.
