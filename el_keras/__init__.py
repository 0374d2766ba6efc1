from el_keras.graph import Graph
from el_keras.losses import *
