"""PETS and MBPO, and the probabilistic ensemble that both learn."""
