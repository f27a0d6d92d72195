from django.http import JsonResponse
from django.urls import path

from shop.models import Item


def total(request):
    return JsonResponse({"total": Item.objects.get().total(int(request.GET["quantity"]))})


def label(request):
    return JsonResponse({"label": Item.objects.get().label()})


urlpatterns = [path("total", total), path("label", label)]
