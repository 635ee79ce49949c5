"""Energy advice: how a plant responds to its manipulated variables, and the set points that save most.

The *drivers* are the independent variables: the manipulated variables, followed by the measured disturbances. Every
other tag that varies, duties included, is a *dependent* variable.
"""
