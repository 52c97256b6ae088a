# The demo's camera network. Its models come from `make demo`.
output: ../demo/results
defaults: {lat: 52.43, lon: 16.89, tz: Europe/Warsaw}
cameras:
  lime:
    frames: dump
    roi: ROI/crown.png
    species: Tilia cordata
    model: ../demo/lime.onnx
    weather: weather.csv
    observations: dates.csv
  park:
    frames: park
    roi: park.json
    model: ../demo/blossom.onnx
