"""What makes a Manager a whole program: the `Operator`, its flags, its log output and its signals."""
