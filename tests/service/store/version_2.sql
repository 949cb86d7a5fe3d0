-- A dump of what a 0.2.0 server left, at schema version 2. Never edit it: it tests later migrations.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('2');
CREATE TABLE batches (
	id TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	idempotency_key TEXT, 
	fingerprint TEXT, 
	created_at DOUBLE NOT NULL, holder TEXT, 
	PRIMARY KEY (id), 
	UNIQUE (idempotency_key)
);
INSERT INTO "batches" VALUES('fdc94cf704194d12b5272122170f8ec7','',NULL,NULL,1.79891737358448290827e+09,NULL);
CREATE TABLE jobs (
	position INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	idempotency_key TEXT, 
	fingerprint TEXT, 
	created_at DOUBLE NOT NULL, 
	batch_id TEXT, 
	status TEXT NOT NULL, 
	started_at DOUBLE, 
	finished_at DOUBLE, 
	origin TEXT, 
	progress TEXT, 
	error TEXT, 
	result TEXT, 
	request TEXT, kind TEXT DEFAULT 'price' NOT NULL, holder TEXT, 
	PRIMARY KEY (position), 
	UNIQUE (id), 
	UNIQUE (idempotency_key), 
	FOREIGN KEY(batch_id) REFERENCES batches (id) ON DELETE CASCADE
);
INSERT INTO "jobs" VALUES(2,'ec1c79bb7a76467cb7867cd4e98f61d3','',NULL,NULL,1.79891737351192593577e+09,NULL,'succeeded',1.79891737351260519025e+09,1.79891737351552772521e+09,NULL,'{"stage":"certifying","price":null,"interval":null,"tolerance":null,"trial":null,"seconds":0.00043276999986119336}',NULL,'{"price":4.361557813601137,"interval":{"low":4.361312685087347,"high":4.361802942114927,"confidence":0.95,"covers":"price"},"converged":true,"lower_bound":{"value":4.361312685087347,"std_error":0.0},"upper_bound":{"value":4.361802942114927,"std_error":0.0},"error_budget":{"sampling":0.0,"duality_gap":0.0,"discretisation":0.00024512851379032696},"european":{"value":3.8443076038652744,"std_error":0.0016166343420307427},"accrued":null,"clean_price":null,"theory":{"residual":null,"egloff":null,"van_roy":null,"boundary":null,"grid":{"values":[4.360029842000302,4.361165608258206,4.3614597622654045],"nodes":[42,83,165],"order":1.9490223619427582}},"solution":null,"greeks":null,"exercise":null,"exposure":null,"inventory":null,"surfaces":[],"solver":{"tolerance":0.004361557813601137,"relative_tolerance":null,"confidence":0.95,"seed":0,"max_seconds":60.0,"method":"grid","lookahead":"auto","basis":{"bound":null,"type":"auto"},"paths":null,"truncation":null,"hedge":null,"regress_on":null,"holdout":null,"iteration":null},"diagnostics":{"features":[],"lookahead":[],"fits":0,"children":0,"replicates":0,"valuation_paths":0,"grids":[10,20,40],"precision":"float64"},"year_fractions":{"/contract/exercise/dates":[0.25,0.5,0.75,1.0]},"warnings":[],"seconds":0.002706014000068535,"version":"0.1.0","job_id":"ec1c79bb7a76467cb7867cd4e98f61d3"}','{"model":{"type":"black_scholes","spot":36.0,"volatility":0.2,"rate":0.06},"contract":{"type":"vanilla","right":"put","strike":40.0,"exercise":{"style":"bermudan","dates":{"end":1.0,"count":4}}}}','price',NULL);
INSERT INTO "jobs" VALUES(3,'809e6a4ab7e5460b9a5155db922b8a35','',NULL,NULL,1.79891737352883553501e+09,NULL,'succeeded',1.79891737352944231032e+09,1.7989173735309734345e+09,NULL,NULL,NULL,'{"right":["put","put"],"strike":[38.0,40.0],"expiry":[1.0,1.0],"price":[3.1484635262663314,4.486701257049356],"low":[3.1479539493764164,4.4861648819436235],"high":[3.14893734526848,4.487199992273229],"volatility":[0.2,0.2],"volatility_low":null,"volatility_high":null,"delta":null,"gamma":null,"vega":null,"rho":null,"theta":null,"delta_std_error":null,"gamma_std_error":null,"vega_std_error":null,"rho_std_error":null,"theta_std_error":null,"converged":[true,true],"method":["boundary","boundary"],"error":[null,null],"labels":{"desk":["flow","flow"]},"warnings":["Copied to the result, and not priced: desk."],"seconds":0.0005450280000331986,"version":"0.1.0","job_id":"809e6a4ab7e5460b9a5155db922b8a35"}','{"model":{"type":"black_scholes","spot":36.0,"volatility":0.2,"rate":0.06},"options":{"right":"put","strike":[38.0,40.0],"expiry":1.0,"labels":{"desk":"flow"}}}','chain',NULL);
INSERT INTO "jobs" VALUES(4,'84b22bbf58d04e30ac21830320643992','',NULL,NULL,1.7989173735410394668e+09,NULL,'succeeded',1.79891737354713606832e+09,1.79891737356353616714e+09,NULL,NULL,NULL,'{"model":{"type":"hull_white","rate":0.03,"forward_rate":null,"mean_reversion":0.03,"volatility":{"times":[1.0],"values":[0.01014672346483809]},"swaptions":null,"correlation":0.0},"quotes":[{"pointer":"/swaptions/0","expiry":1.0,"strike":0.030454533953516844,"quoted":0.01,"fitted":0.009999999999999957,"error":-4.336808689942018e-17,"met":true}],"worst_error":4.336808689942018e-17,"root_mean_square_error":4.336808689942018e-17,"converged":true,"warnings":[],"seconds":0.0010341029997107398,"job_id":"84b22bbf58d04e30ac21830320643992"}','{"model":{"type":"hull_white","rate":0.03,"mean_reversion":0.03},"swaptions":[{"expiry":1.0,"schedule":[1.0,2.0,3.0],"normal_volatility":0.01}]}','calibration',NULL);
INSERT INTO "jobs" VALUES(5,'fdc94cf704194d12b5272122170f8ec7-0000000','',NULL,NULL,1.79891737358448290827e+09,'fdc94cf704194d12b5272122170f8ec7','succeeded',1.79891737366125035284e+09,1.79891737367247796057e+09,'{"id":"1","labels":{"spot_shift":0.0,"volatility_shift":0.0},"quantity":2.0,"warnings":[],"place":{"row":1}}','{"stage":"certifying","price":null,"interval":null,"tolerance":null,"trial":null,"seconds":0.00044068199986213585}',NULL,'{"price":4.361557813601137,"interval":{"low":4.361312685087347,"high":4.361802942114927,"confidence":0.95,"covers":"price"},"converged":true,"lower_bound":{"value":4.361312685087347,"std_error":0.0},"upper_bound":{"value":4.361802942114927,"std_error":0.0},"error_budget":{"sampling":0.0,"duality_gap":0.0,"discretisation":0.00024512851379032696},"european":{"value":3.8443076038652744,"std_error":0.0016166343420307427},"accrued":null,"clean_price":null,"theory":{"residual":null,"egloff":null,"van_roy":null,"boundary":null,"grid":{"values":[4.360029842000302,4.361165608258206,4.3614597622654045],"nodes":[42,83,165],"order":1.9490223619427582}},"solution":null,"greeks":null,"exercise":null,"exposure":null,"inventory":null,"surfaces":[],"solver":{"tolerance":0.004361557813601137,"relative_tolerance":null,"confidence":0.95,"seed":0,"max_seconds":60.0,"method":"grid","lookahead":"auto","basis":{"bound":null,"type":"auto"},"paths":null,"truncation":null,"hedge":null,"regress_on":null,"holdout":null,"iteration":null},"diagnostics":{"features":[],"lookahead":[],"fits":0,"children":0,"replicates":0,"valuation_paths":0,"grids":[10,20,40],"precision":"float64"},"year_fractions":{"/contract/exercise/dates":[0.25,0.5,0.75,1.0]},"warnings":[],"seconds":0.010945505000108824,"version":"0.1.0","job_id":null}','{"model":{"type":"black_scholes","spot":36.0,"volatility":0.2,"rate":0.06,"dividend_yield":0.0,"correlation":0.0,"dividends":[],"quanto":[]},"contract":{"type":"vanilla","right":"put","strike":40.0,"exercise":{"style":"bermudan","dates":{"end":1.0,"count":4}}},"discount_spread":0.0,"solver":{},"outputs":[],"greeks":null,"exposure":null,"solve":null,"valuation_date":null,"day_count":"ACT/365F"}','price',NULL);
INSERT INTO "jobs" VALUES(6,'fdc94cf704194d12b5272122170f8ec7-0000001','',NULL,NULL,1.79891737358448290827e+09,'fdc94cf704194d12b5272122170f8ec7','succeeded',1.79891737367888188362e+09,1.7989173736816082001e+09,'{"id":"1","labels":{"spot_shift":0.1,"volatility_shift":0.0},"quantity":2.0,"warnings":[],"place":{"row":1}}','{"stage":"certifying","price":null,"interval":null,"tolerance":null,"trial":null,"seconds":0.0004368859999885899}',NULL,'{"price":2.4199724580725905,"interval":{"low":2.4195102344688046,"high":2.4204346816763764,"confidence":0.95,"covers":"price"},"converged":true,"lower_bound":{"value":2.4195102344688046,"std_error":0.0},"upper_bound":{"value":2.4204346816763764,"std_error":0.0},"error_budget":{"sampling":0.0,"duality_gap":0.0,"discretisation":0.000462223603785894},"european":{"value":2.2079473652712673,"std_error":0.001987152628744049},"accrued":null,"clean_price":null,"theory":{"residual":null,"egloff":null,"van_roy":null,"boundary":null,"grid":{"values":[2.417099928083933,2.4192329004613997,2.419787568669793],"nodes":[42,83,165],"order":1.9431683397300323}},"solution":null,"greeks":null,"exercise":null,"exposure":null,"inventory":null,"surfaces":[],"solver":{"tolerance":0.0024199724580725905,"relative_tolerance":null,"confidence":0.95,"seed":0,"max_seconds":60.0,"method":"grid","lookahead":"auto","basis":{"bound":null,"type":"auto"},"paths":null,"truncation":null,"hedge":null,"regress_on":null,"holdout":null,"iteration":null},"diagnostics":{"features":[],"lookahead":[],"fits":0,"children":0,"replicates":0,"valuation_paths":0,"grids":[10,20,40],"precision":"float64"},"year_fractions":{"/contract/exercise/dates":[0.25,0.5,0.75,1.0]},"warnings":[],"seconds":0.002484831999936432,"version":"0.1.0","job_id":null}','{"model":{"type":"black_scholes","spot":39.6,"volatility":0.2,"rate":0.06,"dividend_yield":0.0,"correlation":0.0,"dividends":[],"quanto":[]},"contract":{"type":"vanilla","right":"put","strike":40.0,"exercise":{"style":"bermudan","dates":{"end":1.0,"count":4}}},"discount_spread":0.0,"solver":{},"outputs":[],"greeks":null,"exposure":null,"solve":null,"valuation_date":null,"day_count":"ACT/365F"}','price',NULL);
CREATE TABLE leases (
	holder TEXT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY (holder)
);
CREATE TABLE paths (
	job_id TEXT NOT NULL, 
	npy BLOB NOT NULL, 
	PRIMARY KEY (job_id), 
	FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE
);
CREATE INDEX jobs_by_batch ON jobs (batch_id, position);
CREATE INDEX jobs_by_owner ON jobs (owner, batch_id, position);
CREATE INDEX jobs_by_end ON jobs (finished_at);
CREATE INDEX jobs_queued ON jobs (owner, batch_id, position) WHERE status = 'queued';
CREATE INDEX jobs_running ON jobs (holder) WHERE status = 'running';
CREATE INDEX jobs_tally ON jobs (batch_id, status, started_at, finished_at) WHERE batch_id IS NOT NULL;
COMMIT;
