"""Reading, cloning and watching providers' objects, whose kinds are known only from a reference."""
