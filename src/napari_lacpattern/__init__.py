"""Review growth patterns in lung adenocarcinoma on whole-slide images."""
