from django.db import models


class Item(models.Model):
    price = models.IntegerField()

    def total(self, quantity):
        return self.price * quantity + 2

    def label(self):
        return f"Item {self.pk}"
