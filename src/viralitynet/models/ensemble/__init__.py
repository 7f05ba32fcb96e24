"""The `forecast` preset: stacking of base models, gradient-boosted trees and a logistic meta-learner."""
