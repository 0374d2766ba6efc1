"""The paper's experiments. Installed as `el_keras_experiments`; it imports el_keras, never the reverse."""
