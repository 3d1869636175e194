"""scikit-learn's estimators and functions, on fastlloyd's engine."""
