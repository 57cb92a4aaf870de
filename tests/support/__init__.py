"""What several test modules share: literal references, data, stand-ins and fixtures."""
