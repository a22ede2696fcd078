"""Object stores, which both readers and outputs use."""
