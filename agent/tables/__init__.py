"""Value tables: dense and sparse storage behind one update rule."""
