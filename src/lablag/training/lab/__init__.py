"""Learn how a quality is measured: its scale, the timing of its samples, and its analyzer."""
