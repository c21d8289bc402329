"""
Serve an experiment with Flask
==============================

Set ``SECRET_KEY`` to a long random string, and ``SKNBANDIT_URL`` to a database such as
``sqlite:////var/lib/banners/experiments.db``; use PostgreSQL for several machines. Then
start any number of servers with ``flask --app examples/serve.py run``, and let cron run
``sknbandit learn banners``. Put the report behind your own authentication.
"""

import os

from flask import Flask, abort, request
from itsdangerous import BadData, URLSafeSerializer
from werkzeug.exceptions import HTTPException

from sknbandit import ArmBandit, Experiment


def create_app():
    app = Flask(__name__)
    banners = Experiment(
        "banners",
        ArmBandit(arms=["plain", "discount", "free delivery"]),
        url=os.environ["SKNBANDIT_URL"],
        window=os.environ.get("REWARD_WINDOW", "1h"),
        control="plain",
        holdout=0.1,
        column_types={"age": "number", "country": "category"},
    )
    # Ids are consecutive numbers. They are signed, so that nobody can guess another's.
    signer = URLSafeSerializer(os.environ["SECRET_KEY"], salt="banners")

    @app.post("/decide")
    def decide():
        body = request.get_json(force=True, silent=True)
        if not isinstance(body, dict) or "user" not in body:
            abort(400, "The body must be a JSON object with the field 'user'.")
        context = {name: body.get(name) for name in ("age", "country")}
        shown = banners.decide([context], keys=[body["user"]])
        return {"id": signer.dumps(shown.id.item()), "banner": shown.action.item()}

    @app.post("/click/<token>")
    def click(token):
        banners.reward(signer.loads(token), 1)
        return "", 204

    @app.get("/report")
    def report():
        return banners.report().to_html()

    @app.errorhandler(ValueError)
    @app.errorhandler(TypeError)
    def refuse(error):
        return {"error": str(error)}, 400

    @app.errorhandler(BadData)
    def refuse_id(error):
        return {"error": "The id is not one that /decide returned."}, 400

    @app.errorhandler(OSError)
    def unavailable(error):
        app.logger.error("%s", error)
        return {"error": "The database is not available. Try again."}, 503

    @app.errorhandler(HTTPException)
    def as_json(error):
        return {"error": error.description}, error.code

    return app
