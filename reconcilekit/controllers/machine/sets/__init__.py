"""The MachineSet controller."""
