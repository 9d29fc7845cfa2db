"""The MachineDeployment controller."""
