"""Point counting, stratified by the map: percentages with intervals, whatever the model."""
