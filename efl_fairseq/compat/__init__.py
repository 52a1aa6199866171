"""Every repair to fairseq and its dependencies. No installed file of theirs is edited.

`startup` makes `import fairseq` work, and runs when the interpreter starts. `trainer` mends
training, and is applied when the plugin is loaded.
"""

from efl_fairseq.compat.startup import install

# The .pth file has not run in a process that began before the install, such as a notebook.
install()
