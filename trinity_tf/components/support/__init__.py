"""What several steps share. These are not steps themselves."""
