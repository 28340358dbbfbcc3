"""What is right: exact, likeliest-fault and matching references, and the verdict."""
