"""All compiled code.

Each compiled routine's docstring ends in "Reference:" and the body of a function that does the same with
NumPy and SciPy. tests/backend runs the two side by side.
"""
