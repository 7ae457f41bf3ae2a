"""What every estimator needs: argument checks, optional extras and progress reports."""
