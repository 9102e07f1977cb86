.PHONY: lint-page test-firefox

PAGE_TOOLS := .tools/page/node_modules

# Checks the types of the report's script, which are in its comments.
lint-page: $(PAGE_TOOLS)
	$(PAGE_TOOLS)/.bin/tsc --noEmit --strict --allowJs --checkJs --noUnusedLocals --skipLibCheck \
		--target es2024 --module es2022 src/corefit/planner/report/script/*.js

test-firefox: $(READY) $(PAGE_TOOLS)
	REPORT_BROWSER=firefox-esr $(VENV)/bin/pytest -q tests/planner/report

$(PAGE_TOOLS): make/page.mk
	npm install --silent --no-save --prefix $(@D) typescript@5.9.3 axe-core@4.14.1
	touch $@
