"""What is observed today: dates, calendars and curves."""
