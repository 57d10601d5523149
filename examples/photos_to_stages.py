"""Folders of RGB photos, each named after its BBCH range, to a model and its predictions.

    python photos_to_stages.py LABELLED NEW [WEIGHTS]

LABELLED holds folders such as `16-19/survey-a`. ImageNet's weights are downloaded unless WEIGHTS
names a file of them.
"""

import sys

import classify

labelled, new, *weights = sys.argv[1:]
with classify.show_progress():
    trained = classify.train(labelled, **{"weights": weights[0]} if weights else {})
    found = classify.predict(new, by="folder")
for metrics in trained.models.values():
    print(f"Accuracy on held-out {metrics['split']['group']}s: {metrics['accuracy']:.2f}")
print(found.summary[["name", "stage", "confidence"]].to_string(index=False))
