import os

from django.test.runner import DiscoverRunner


class Runner(DiscoverRunner):
    def setup_test_environment(self, **options):
        super().setup_test_environment(**options)
        os.environ["CURRENCY"] = "EUR"
