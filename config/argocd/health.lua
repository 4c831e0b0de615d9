-- Argo CD's health check for ClusterExtension, ClusterCatalog, ClusterProxy and ClusterRolloutPolicy.
local status = obj.status or {}
local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end
local function holds(name)
  return conditions[name] ~= nil and conditions[name].status == "True"
end

if status.observedGeneration ~= obj.metadata.generation or conditions.Ready == nil then
  return {status = "Progressing", message = "waiting for Revisor"}
end
local health = "Suspended" -- It waits for a person: an approval, or the end of a pause.
if holds("Stalled") then
  health = "Degraded"
elseif holds("Reconciling") then
  health = "Progressing"
elseif holds("Ready") then
  health = "Healthy"
end
return {status = health, message = conditions.Ready.message}
