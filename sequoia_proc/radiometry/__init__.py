"""From stored counts to reflectance, on the sensor's own pixels."""
