import os
from unittest import skip

from django.test import TestCase

from shop.models import Item


class Shop(TestCase):
    @classmethod
    def setUpTestData(cls):
        Item.objects.create(pk=1, price=3)

    def test_total(self):
        self.assertEqual(self.client.get("/total?quantity=1").json()["total"], 5)

    def test_label(self):
        self.assertEqual(self.client.get("/label").json()["label"], "Item 1")

    def test_own_setup(self):
        self.assertEqual(os.environ["CURRENCY"], "EUR")

    @skip("not built")
    def test_refund(self):
        pass
