"""What a check has to say."""
