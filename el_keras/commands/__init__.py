"""What each `el-keras` command does: a module each, with a `run` that takes the parsed options."""
