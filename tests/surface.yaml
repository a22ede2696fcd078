# Written by `python tests/test_surface.py`. A flag with ! is required.
python:
- deepcross.CTRClassifier(model=None, *, epochs=None, learning_rate=None, embedding_dim=None, random_state=None,
  config=None, preset=None)
- deepcross.CTRClassifier.fit(X, y, sample_weight=None)
- deepcross.CTRClassifier.predict(X)
- deepcross.CTRClassifier.predict_proba(X)
- deepcross.DeepcrossError(ValueError)
- deepcross.DeepcrossWarning(UserWarning)
- deepcross.Model
- deepcross.Model.config
- deepcross.Model.embeddings(column)
- deepcross.Model.evaluate(rows, *, group=None, top=None, by=None, baseline=None, baseline_column=None,
  repeats=None)
- deepcross.Model.explain(rows, *, each=False, seed=0)
- deepcross.Model.export(path)
- deepcross.Model.history
- deepcross.Model.model_id
- deepcross.Model.outcomes
- deepcross.Model.predict(rows, *, context=None)
- deepcross.Model.rank(candidates, *, context=None, top=10, weights=None, times=None)
- deepcross.Model.recommend(contexts, *, top=10, repeats=None, exclude=None, where=None, keep=())
- deepcross.Model.report(rows, out, *, group=None, baseline=None, baseline_column=None, seed=0)
- deepcross.Model.save(path)
- deepcross.Model.similar(items=None, *, top=10)
- deepcross.Model.summary(*, svg=None)
- deepcross.Model.update(rows, *, valid=None, config=None, callbacks=(), out=None, resume=False, progress=False,
  accept_changes=False)
- deepcross.Model.valid
- deepcross.backtest(data, *, label=None, every='1d', model=None, config=None, preset=None, out=None,
  progress=False)
- deepcross.compare(data, *, label=None, valid=None, models=None, config=None, preset=None, progress=False)
- deepcross.inspect(data, *, label=None, config=None, preset=None, out=None, progress=False)
- deepcross.load(path, *, model=None, config=None, threads=None)
- deepcross.train(data, *, label=None, user=None, item=None, valid=None, model=None, config=None, preset=None,
  callbacks=(), out=None, resume=False, progress=False)
- deepcross.tune(data, *, label=None, valid=None, minutes=10, model=None, config=None, preset=None, out=None,
  progress=False)
- deepcross.nn.CrossNet(dim, layers)
- deepcross.nn.CrossNet.first_linear(onto)
- deepcross.nn.CrossNet.forward(x, onto=None)
- deepcross.nn.CrossNetV2(dim, layers, rank=None, experts=1)
- deepcross.nn.CrossNetV2.forward(x)
- deepcross.nn.FMInteraction(*args, **kwargs)
- deepcross.nn.FMInteraction.forward(fields, onto=None)
- deepcross.nn.GatedCrossNet(dim, layers)
- deepcross.nn.GatedCrossNet.forward(x)
- deepcross.nn.Logit(dim, outcomes=1)
- deepcross.nn.Logit.forward(x)
- deepcross.nn.MLP(dim, hidden, *, dropout=0.0, batch_norm=False)
- deepcross.nn.MaskedCrossNet(dim, layers, *, exponential=False, dropout=0.0)
- deepcross.nn.MaskedCrossNet.forward(x)
- deepcross.nn.ResidualUnit(dim, hidden)
- deepcross.nn.ResidualUnit.forward(x)
- deepcross.nn.TargetAttention(dim)
- deepcross.nn.TargetAttention.forward(history, target, mask)
- deepcross.models.Layout(widths, crossed=0, numbers=0, continuous=(), outcomes=1)
- deepcross.models.Layout.dim
- deepcross.models.Layout.embedded
- deepcross.models.MODELS
commands:
- deepcross --version
- demo --device --json --out --seed --threads
- inspect DATA --config --events --group --join --json --label --out --preset --seed --set --threads
- train DATA --config --device --events --group --item --join --json --label --model --out! --preset --resume
  --seed --set --threads --user --valid
- predict MODEL DATA --config --events --join --keep --out --preset --set --threads
- rank MODEL CONTEXTS --candidates! --config --events --join --keep --out --preset --set --threads --times
  --top --weight
- recommend MODEL CONTEXTS --config --events --join --keep --out --preset --repeats --set --threads --top
- similar MODEL --config --events --join --out --preset --set --threads --top
- evaluate MODEL DATA --baseline --baseline-column --by --config --events --fail-if-worse --group --join
  --json --preset --repeats --set --threads --top
- summary MODEL --json --svg --threads
- explain MODEL DATA --config --each --events --join --json --preset --seed --set --threads
- report MODEL DATA --baseline --baseline-column --config --events --group --join --json --out! --preset
  --seed --set --threads
- export MODEL --json --out! --threads
- serve MODEL --events --host --join --no-auth --port --reload --retention --store --threads --times --workers
- collect STORE --out! --wait
- update MODEL DATA --accept-changes --config --device --events --group --join --json --out! --resume
  --seed --set --threads --valid
- backtest DATA --config --device --events --every --group --join --json --label --model --out --preset
  --seed --set --threads
- tune DATA --config --device --events --group --join --json --label --minutes --model --out! --preset
  --seed --set --threads --valid
- compare DATA --config --device --events --group --join --json --label --models --preset --seed --set
  --threads --valid
settings:
- data bad_rows columns complete delimiter encoding events group impressions item join label negatives_kept
  notice_time outcomes positive time timezone unlisted user weight
- features (categorical) buckets embedding_dim kind max_values min_count rank_as serve_as
- features (ignore) format kind optional rank_as serve_as
- features (numeric) bins bins_only by_value edges embedding_dim kind max_values min_count missing rank_as
  serve_as thousands unit
- features (sequence) kind max_length pooling rank_as separator serve_as shares
- features (tags) embedding_dim kind max_values min_count rank_as separator serve_as
- features (text) embedding_dim kind max_values min_count pooling rank_as serve_as words
- features (time) embedding_dim format kind rank_as serve_as
- features (vector) kind rank_as serve_as
- model (auto) batch_norm counted_crosses counting cross_layers dropout embedding_dim half_life hidden
  list_features matches name smoothing
- model (dcn) batch_norm counting cross_layers dropout embedding_dim half_life hidden list_features matches
  name smoothing
- model (dcn-v2) batch_norm counting cross_layers dropout embedding_dim experts half_life hidden list_features
  matches name rank smoothing structure
- model (deep-crossing) counting embedding_dim half_life hidden list_features matches name smoothing
- model (deepfm) batch_norm counting dropout embedding_dim half_life hidden list_features matches name
  smoothing
- model (fcn) counting cross_layers dropout embedding_dim exponential_layers half_life list_features matches
  name smoothing
- model (fm) counting embedding_dim half_life list_features matches name smoothing
- model (gdcn) batch_norm counting cross_layers dropout embedding_dim half_life hidden list_features matches
  name smoothing structure
- model (logistic) counting half_life list_features matches name smoothing
- model (mlp) batch_norm counting dropout embedding_dim half_life hidden list_features matches name smoothing
- model (wide-deep) batch_norm counting crosses dropout embedding_dim half_life hidden list_features matches
  name smoothing
- training batch_size clip_norm device embedding_l2 embedding_learning_rate epochs keep_negatives learn_valid
  learning_rate precision scratch seed threads
- presets avazu criteo dcn-paper deep-crossing-paper
json_keys:
- demo base_rate crosses events matches model planted truth
- demo.base_rate auc calibration_ratio log_loss normalized_entropy positives rows
- demo.crosses[] features planted rank strength values
- demo.model auc calibration_ratio log_loss normalized_entropy positives rows
- demo.planted[] features found
- demo.truth auc calibration_ratio log_loss normalized_entropy positives rows
- inspect columns matches notes rows time warnings
- inspect.columns *
- inspect.columns.* distinct exact kind missing reason
- train history model_id seconds valid
- train.history[] auc calibration_ratio epoch log_loss normalized_entropy positives rows rows_per_second
  step train_log_loss
- train.valid auc calibration_ratio log_loss normalized_entropy positives rows
- evaluate auc baseline by calibration_ratio comparison gauc gauc_groups gauc_rows group intervals log_loss
  moved mrr ndcg normalized_entropy outcomes positives rows top worse
- evaluate.baseline auc calibration_ratio gauc gauc_groups gauc_rows log_loss mrr ndcg normalized_entropy
  positives rows
- evaluate.by[] auc baseline calibration_ratio column comparison gauc gauc_groups gauc_rows intervals
  log_loss mrr ndcg normalized_entropy outcomes positives rows value
- evaluate.by[].baseline auc calibration_ratio gauc gauc_groups gauc_rows log_loss mrr ndcg normalized_entropy
  positives rows
- evaluate.by[].comparison auc gauc log_loss mrr ndcg
- evaluate.by[].comparison.auc difference interval significant
- evaluate.by[].comparison.gauc difference interval significant
- evaluate.by[].comparison.log_loss difference interval significant
- evaluate.by[].comparison.mrr difference interval significant
- evaluate.by[].comparison.ndcg difference interval significant
- evaluate.by[].intervals auc calibration_ratio gauc log_loss mrr ndcg normalized_entropy
- evaluate.by[].outcomes *
- evaluate.by[].outcomes.* auc baseline calibration_ratio comparison gauc gauc_groups gauc_rows intervals
  log_loss mrr ndcg normalized_entropy positives rows
- evaluate.by[].outcomes.*.baseline auc calibration_ratio gauc gauc_groups gauc_rows log_loss mrr ndcg
  normalized_entropy positives rows
- evaluate.by[].outcomes.*.comparison auc gauc log_loss mrr ndcg
- evaluate.by[].outcomes.*.comparison.auc difference interval significant
- evaluate.by[].outcomes.*.comparison.gauc difference interval significant
- evaluate.by[].outcomes.*.comparison.log_loss difference interval significant
- evaluate.by[].outcomes.*.comparison.mrr difference interval significant
- evaluate.by[].outcomes.*.comparison.ndcg difference interval significant
- evaluate.by[].outcomes.*.intervals auc calibration_ratio gauc log_loss mrr ndcg normalized_entropy
- evaluate.comparison auc gauc log_loss mrr ndcg
- evaluate.comparison.auc difference interval significant
- evaluate.comparison.gauc difference interval significant
- evaluate.comparison.log_loss difference interval significant
- evaluate.comparison.mrr difference interval significant
- evaluate.comparison.ndcg difference interval significant
- evaluate.intervals auc calibration_ratio gauc log_loss mrr ndcg normalized_entropy
- evaluate.outcomes *
- evaluate.outcomes.* auc baseline calibration_ratio comparison gauc gauc_groups gauc_rows intervals log_loss
  mrr ndcg normalized_entropy positives rows
- evaluate.outcomes.*.baseline auc calibration_ratio gauc gauc_groups gauc_rows log_loss mrr ndcg normalized_entropy
  positives rows
- evaluate.outcomes.*.comparison auc gauc log_loss mrr ndcg
- evaluate.outcomes.*.comparison.auc difference interval significant
- evaluate.outcomes.*.comparison.gauc difference interval significant
- evaluate.outcomes.*.comparison.log_loss difference interval significant
- evaluate.outcomes.*.comparison.mrr difference interval significant
- evaluate.outcomes.*.comparison.ndcg difference interval significant
- evaluate.outcomes.*.intervals auc calibration_ratio gauc log_loss mrr ndcg normalized_entropy
- summary columns group half_life impressions label layers list_features matches model model_id outcomes
  parameters rows time valid
- summary.columns[] kind missing name rank_as serve_as vocabulary width
- summary.layers[] name parameters shape type
- summary.outcomes[] after kind name
- summary.valid auc calibration_ratio log_loss normalized_entropy positives rows
- explain crosses features matches rows
- explain.crosses[] features strength values
- explain.features[] importance interval name values
- explain.features[].values[] odds rows when
- explain rows
- explain.rows[] base contributions values
- explain.rows[].contributions *
- explain.rows[].values *
- report evaluate explain
- report.evaluate auc calibration_ratio intervals log_loss moved normalized_entropy outcomes positives
  rows
- report.evaluate.intervals auc calibration_ratio log_loss normalized_entropy
- report.evaluate.outcomes *
- report.evaluate.outcomes.* auc calibration_ratio intervals log_loss normalized_entropy positives rows
- report.evaluate.outcomes.*.intervals auc calibration_ratio log_loss normalized_entropy
- report.explain crosses features matches rows
- report.explain.crosses[] features strength values
- report.explain.features[] importance interval name values
- report.explain.features[].values[] odds rows when
- export bytes files inputs max_difference model_id
- export.inputs *
- export.inputs.* kind shape type
- update history model_id seconds valid
- update.history[] auc calibration_ratio epoch log_loss normalized_entropy positives rows rows_per_second
  step train_log_loss
- update.valid auc calibration_ratio log_loss normalized_entropy positives rows
- backtest comparison every periods rows stale time trained_rows updated
- backtest.comparison auc log_loss outcomes
- backtest.comparison.auc difference interval significant
- backtest.comparison.log_loss difference interval significant
- backtest.comparison.outcomes *
- backtest.comparison.outcomes.* auc log_loss
- backtest.comparison.outcomes.*.auc difference interval significant
- backtest.comparison.outcomes.*.log_loss difference interval significant
- backtest.periods[] comparison rows stale start updated
- backtest.periods[].comparison auc log_loss outcomes
- backtest.periods[].comparison.auc difference interval significant
- backtest.periods[].comparison.log_loss difference interval significant
- backtest.periods[].comparison.outcomes *
- backtest.periods[].comparison.outcomes.* auc log_loss
- backtest.periods[].comparison.outcomes.*.auc difference interval significant
- backtest.periods[].comparison.outcomes.*.log_loss difference interval significant
- backtest.periods[].stale auc calibration_ratio log_loss normalized_entropy outcomes positives rows
- backtest.periods[].stale.outcomes *
- backtest.periods[].stale.outcomes.* auc calibration_ratio log_loss normalized_entropy positives rows
- backtest.periods[].updated auc calibration_ratio intervals log_loss normalized_entropy outcomes positives
  rows
- backtest.periods[].updated.intervals auc calibration_ratio log_loss normalized_entropy
- backtest.periods[].updated.outcomes *
- backtest.periods[].updated.outcomes.* auc calibration_ratio intervals log_loss normalized_entropy positives
  rows
- backtest.periods[].updated.outcomes.*.intervals auc calibration_ratio log_loss normalized_entropy
- backtest.stale auc calibration_ratio log_loss normalized_entropy outcomes positives rows
- backtest.stale.outcomes *
- backtest.stale.outcomes.* auc calibration_ratio log_loss normalized_entropy positives rows
- backtest.updated auc calibration_ratio intervals log_loss normalized_entropy outcomes positives rows
- backtest.updated.intervals auc calibration_ratio log_loss normalized_entropy
- backtest.updated.outcomes *
- backtest.updated.outcomes.* auc calibration_ratio intervals log_loss normalized_entropy positives rows
- backtest.updated.outcomes.*.intervals auc calibration_ratio log_loss normalized_entropy
- tune history model_id seconds valid
- tune.history[] auc calibration_ratio epoch log_loss normalized_entropy positives rows rows_per_second
  step train_log_loss
- tune.valid auc calibration_ratio log_loss normalized_entropy positives rows
- compare models
- compare.models[] auc log_loss model parameters seconds worse
routes:
- GET HEAD /openapi.json
- POST /predict
- POST /rank
- POST /recommend
- POST /events
- POST /feedback
- GET /health
- GET /metrics
- answer model_id probabilities
- ranked model_id order scores
- refusal error
- health model_id status
- deepcross_requests_total counter
- deepcross_request_seconds histogram
- deepcross_reloads_total counter
- deepcross_reload_failures_total counter
- deepcross_model_stale gauge
- deepcross_reload_pending_seconds gauge
- deepcross_absent_keys_total counter
- deepcross_events_total counter
- deepcross_events_age_seconds gauge
- deepcross_feedback_total counter
- deepcross_store_errors_total counter
- deepcross_store_down gauge
- deepcross_unrecorded_rankings_total counter
- deepcross_model_info gauge
- deepcross_rows_total counter
- deepcross_column_moved gauge
- deepcross_missing_values_total counter
- deepcross_missing_share gauge
- deepcross_missing_share_in_training gauge
- deepcross_unseen_values_total counter
- deepcross_unseen_share gauge
- deepcross_unseen_share_in_training gauge
- deepcross_out_of_range_values_total counter
- deepcross_out_of_range_share gauge
- deepcross_out_of_range_share_in_training gauge
weights:
- auto combination cross.bias cross.weight deep.layers.N.bias deep.layers.N.weight deep.logit.bias deep.logit.weight
  periodic.frequency periodic.phase periodic.weight scale.weight
- dcn combination cross.bias cross.weight deep.layers.N.bias deep.layers.N.weight deep.logit.bias deep.logit.weight
- dcn-v2 cross.layers.N.bias cross.layers.N.weight cross_logit.bias cross_logit.weight deep.layers.N.bias
  deep.layers.N.weight deep.logit.bias deep.logit.weight
- deep-crossing bias logit.bias logit.weight units.N.inner.bias units.N.inner.weight units.N.outer.bias
  units.N.outer.weight
- deepfm deep.layers.N.bias deep.layers.N.weight deep.logit.bias deep.logit.weight fm.linear.bias fm.linear.weight
- fcn exponential.N.bias exponential.N.layers.N.bias exponential.N.layers.N.weight exponential.N.norms.N.bias
  exponential.N.norms.N.weight exponential.N.weight linear.N.bias linear.N.layers.N.bias linear.N.layers.N.weight
  linear.N.norms.N.bias linear.N.norms.N.weight linear.N.weight
- fm linear.bias linear.weight
- gdcn cross.gates.N.weight cross.layers.N.bias cross.layers.N.weight cross_logit.bias cross_logit.weight
  deep.layers.N.bias deep.layers.N.weight deep.logit.bias deep.logit.weight
- logistic bias weight
- mlp layers.N.bias layers.N.weight logit.bias logit.weight
- wide-deep deep.layers.N.bias deep.layers.N.weight deep.logit.bias deep.logit.weight wide.bias wide.weight
