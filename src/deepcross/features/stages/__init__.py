"""The steps from a row's values to the network's input. Each is a subclass of `Stage`."""
