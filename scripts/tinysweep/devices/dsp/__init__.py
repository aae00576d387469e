"""The Hexagon DSP, under qemu."""
