"""The rivals of `make compare` beyond those that `el-keras evaluate` has."""
