# The demo's camera network. Its classifier comes from `make demo`.
output: ../demo/results
defaults: {tz: Europe/Warsaw}
cameras:
  lime:
    frames: .
    lat: 52.43
    lon: 16.89
    roi: ROI/crown.png
    species: Tilia cordata
    model: ../demo/lime.onnx
    weather: weather.csv
    observations: dates.csv
