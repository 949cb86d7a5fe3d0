"""Puts the routes together. `python -m stopwise_service.api.app` prints their OpenAPI document."""

import json
from functools import cache

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

from stopwise import __version__
from stopwise_service.api import batch_routes, errors, job_routes, other_routes, page_routes, schema
from stopwise_service.api.observer import Observer


def create_app() -> FastAPI:
    """The routes alone. Serving them needs `runner`, `intake`, `bodies` and `upkeep` in `state`."""
    app: FastAPI = FastAPIOffline(
        title="Stopwise",
        version=__version__,
        description=schema.DESCRIPTION,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        responses=schema.PROBLEMS,
        exception_handlers=dict.fromkeys(errors.EXPECTED, errors.explain),
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
    )
    app.add_middleware(Observer)
    for routes in (job_routes, batch_routes, other_routes, page_routes):
        app.include_router(routes.router)
    app.mount("/static", StaticFiles(directory=page_routes.WEB))
    generated = app.openapi
    app.openapi = cache(lambda: schema.completed(generated()))  # type: ignore[method-assign]
    return app


if __name__ == "__main__":
    print(json.dumps(create_app().openapi(), indent=2))
