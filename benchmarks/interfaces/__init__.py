"""Every public function and method, through each kind of input, beside its fastest alternative.

``cases`` is the table of what is timed, ``workload`` makes the inputs, ``alternatives`` and
``sketches`` are what a user would write instead, ``coverage`` finds what the table lacks, and
``timing`` and ``startup`` measure.
"""
