from prometheus_client.parser import text_string_to_metric_families


def samples(text, name):
    """A metric's values, by its labels' values in the order of the labels' names."""
    every = (each for family in text_string_to_metric_families(text) for each in family.samples)
    return {
        tuple(value for _, value in sorted(each.labels.items())): each.value
        for each in every
        if each.name == name
    }
