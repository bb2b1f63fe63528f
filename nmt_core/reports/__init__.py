"""Tables and plots of runs, models and translations."""
