"""Its contents are in `kernel_machine`."""

from demur.scoring.kernel_machine import KernelMachine as KernelMachine
