"""
Serve an experiment with Flask
==============================

Start any number of servers with ``flask --app examples/serve.py run``, and let cron run
``flask --app examples/serve.py learn``. Set ``DATABASE_URL`` to share PostgreSQL
between machines. Put the report, and the rewards, behind your own authentication.
"""

import os

from flask import Flask, request

from sknbandit import ArmBandit, Experiment


def create_app():
    app = Flask(__name__)
    banners = Experiment(
        "banners",
        ArmBandit(arms=["plain", "discount", "free delivery"]),
        url=os.environ.get("DATABASE_URL", "sqlite:///experiments.db"),
        window="1h",
        control="plain",
        holdout=0.1,
    )

    @app.post("/decide")
    def decide():
        context = {name: request.json.get(name) for name in ("age", "country")}
        shown = banners.decide(context, keys=[request.json["user"]])
        return {"id": shown.id.item(), "banner": shown.action.item()}

    @app.post("/click/<int:decision>")
    def click(decision):
        banners.reward(decision, 1)
        return "", 204

    @app.get("/report")
    def report():
        return banners.report().to_html()

    @app.errorhandler(ValueError)
    @app.errorhandler(TypeError)
    def refuse(error):
        return {"error": str(error)}, 400

    @app.cli.command()
    def learn():
        print(f"Learned {banners.learn()} decisions.")

    return app
